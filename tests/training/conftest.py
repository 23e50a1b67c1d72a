collect_ignore = ["peer_scripts"]
