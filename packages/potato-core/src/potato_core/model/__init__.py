"""The model that every format is read into. It depends on NumPy alone."""
