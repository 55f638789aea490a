<?php
class Shop {
  public int $cents { get => $this->cents + 1; }
  function note($a) {
    $this->addError(
      'Too big'
    );
    $this->show(
      'Too big'
    );
    return $a->where('n', '>', 2)->get();
  }
}
