"""How many bad demonstrations `check` finds among real ones, and how many good ones it flags."""
