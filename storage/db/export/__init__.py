"""What is stored, as rows that an import reads back without loss."""
