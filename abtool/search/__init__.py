"""Finding the commit behind a difference. Pure: no git, no builds, no clock."""
