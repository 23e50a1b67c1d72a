"""The checked ranged GET, for web servers, the Hub's content and S3's reads."""
