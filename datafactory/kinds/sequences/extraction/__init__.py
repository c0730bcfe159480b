"""Timed rows from raw videos: words, word vectors, acoustic features, embeddings, and the user's own."""
