"""Reading CSV, TSV, JSON and Parquet tables as people save them, and reshaping their rows."""
