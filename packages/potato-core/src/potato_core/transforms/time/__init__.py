"""Views that change an episode's frames, and the rule by which each field follows."""
