"""The space of recurrent cells."""
