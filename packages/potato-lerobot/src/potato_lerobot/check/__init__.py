"""What `potato check` can only find by knowing the format."""
