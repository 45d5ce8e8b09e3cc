"""Numbers known only at run time, and the functions of them, written once for every target."""
