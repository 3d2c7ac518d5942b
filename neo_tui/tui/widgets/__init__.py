"""The widgets of the main screen: the transcript, the composer, the status rows and the sidebar."""
