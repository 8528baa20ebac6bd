"""Building blocks that every other package may use. They import no other part of Archwright."""
