"""Message definitions, and decoding payloads into columns."""
