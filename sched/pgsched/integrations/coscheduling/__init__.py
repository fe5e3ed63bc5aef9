"""The PodGroups of scheduler-plugins' coscheduling."""
