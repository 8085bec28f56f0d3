"""The steps that programs are made of. A rule writes a few lines into a draft, or raises `Unfit`."""
