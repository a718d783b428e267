"""Files that hold arrays of numbers, whatever those mean."""
