generated: true
reference: AT2
scanners: {Twin: {}}
