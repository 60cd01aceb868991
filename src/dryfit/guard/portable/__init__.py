"""The guard for machines without overlays, built from patches inside the interpreter.

New files are made for real, so that native readers find them, and removed at the end if they are
still ours. Changes to anyone else's files go to copies, and deletions are only remembered.
"""
