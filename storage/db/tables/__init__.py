"""The SQL, in one module for each subject.

A function here runs inside its caller's transaction, and storing the same thing twice changes nothing.
"""
