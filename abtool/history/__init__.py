"""Git: refs, submodules, local edits and patches. The user's repositories are only ever read."""
