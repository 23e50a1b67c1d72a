# These run in the peers' own environments.
collect_ignore = ["peer_scripts"]
