"""One file for each published layout. They use nothing but `pairdata.extend`, as a plug-in would."""
