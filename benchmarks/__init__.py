"""Measures einkorn beside its peers. Run `./dev bench --help`."""
