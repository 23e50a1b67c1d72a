"""How time and memory grow with the number and the length of episodes."""
