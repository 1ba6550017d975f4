"""Reading a table as a log, and describing it: its clock, its cycles and its units."""
