"""Images of microscopes: TIFF, and those that are stored at several resolutions."""
