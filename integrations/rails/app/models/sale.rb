# frozen_string_literal: true

class Sale < ActiveRecord::Base
end
