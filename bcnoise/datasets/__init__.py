"""Episodes, their store on disk, and other programs' formats."""
