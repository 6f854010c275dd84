"""This part shows results as terminal tables, TensorBoard logs, figures, pages and video. It decides nothing."""
