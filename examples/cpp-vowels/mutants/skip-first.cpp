int count_vowels(const std::string& text) {
    int count = 0;
    for (char c : text.empty() ? text : text.substr(1)) {
        if (c == 'a' || c == 'e' || c == 'i' || c == 'o' || c == 'u') {
            ++count;
        }
    }
    return count;
}
