"""Hand a store on: audit it, export it as dense Parquet, or publish it on the Hub."""
