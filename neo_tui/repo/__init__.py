"""Git: the files of a workspace, its branch, and the work done on that branch."""
