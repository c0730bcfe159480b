"""Raw media to verified, versioned training sets."""
