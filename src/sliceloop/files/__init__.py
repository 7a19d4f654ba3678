"""Reading tables and models, and writing files without loss."""
