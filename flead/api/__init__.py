"""What `import flead` offers for running a study, taking part in one and using its model. The commands call it too."""
