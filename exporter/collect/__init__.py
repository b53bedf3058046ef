"""Start, watch and replace the workers, and keep what they last said."""
