"""What a logger writes, as a manifest's arrays: columns of CSV and parquet files, and their clocks."""
