"""A made-up logger's format for Potato. Use it through `potato_core`."""
