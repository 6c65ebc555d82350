"""The kernel that frames are received into."""
