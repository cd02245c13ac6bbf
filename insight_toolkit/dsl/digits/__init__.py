"""The paper's five tasks on handwritten digits."""
