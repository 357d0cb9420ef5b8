package partcache

var NewTree = newTree

func (n *Node) IndexAncestors(index uint32) []uint32 { return n.ancestors[index] }
