"""What the files under `meta/` say."""
