"""Text files as people and programs write them: lines, numbers, tables and lists of matches."""
