"""Results for people to read. Renderers only format."""
