LIB_BEGIN_NAMESPACE
LIB_API Node Tree::find(int key) const { return key > 1 ? left : right; }
LIB_API inline int64_t add(int a, int b) LIB_NOEXCEPT { return a + b; }
void each(const std::vector<int>& items) {
  for (int item : items) { use(item); }
  if (items.empty()) reset();
  if (items.size() > 9) throw Full();
  emit changed(2);
}
void only() { reset(); }
