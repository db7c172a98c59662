"""What each command does, without click, so that Python can call it too."""
