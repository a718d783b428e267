"""One module for each published layout. They use only `pairdata.extend`, as a plug-in would."""
