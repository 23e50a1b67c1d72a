"""Writing v3.0 and v2.1. Parts stage their rows and encoded video, and the commit cuts them into the final files."""
