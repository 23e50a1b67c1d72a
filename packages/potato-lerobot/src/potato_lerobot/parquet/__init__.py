"""Reading any parquet file from a `Source`, in few requests and bounded memory."""
