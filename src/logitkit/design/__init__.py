"""From files, tables and arrays to numbers, through an encoding that is plain data."""
