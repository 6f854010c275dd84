"""From plain data to terminal tables, TensorBoard, figures, pages and video."""
