"""Reading CSV, TSV and Parquet tables as people save them."""
