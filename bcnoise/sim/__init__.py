"""This part runs episodes: it has the engines, the one loop over a batch, its workers and its checks."""
